import { requirePrograms } from './install.js';
import { type ProgramName, PROGRAMS } from './programs.js';

requirePrograms(...(Object.keys(PROGRAMS) as ProgramName[])).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
