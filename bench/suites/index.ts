import { features, regression } from './features.js';
import { headline } from './headline.js';
import { inputs } from './inputs.js';
import { interfaces } from './interfaces.js';
import { kinds } from './kinds.js';
import { loads } from './loads.js';
import { matrix } from './matrix.js';
import { network } from './network.js';
import { scale } from './scale.js';
import { stores } from './stores.js';
import type { Suite } from './suite.js';
import { topologies } from './topologies.js';

export const SUITES: Record<string, Suite> = {
  headline,
  network,
  kinds,
  features,
  topologies,
  stores,
  interfaces,
  inputs,
  loads,
  matrix,
  scale,
  regression,
};
