#!/usr/bin/env node
import { run } from './program.js';

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // A reader such as `head` may leave early.
  if (error.code !== 'EPIPE') throw error;
});

void run(process.argv).then((code) => (process.exitCode = code));
