import type { Endpoint } from '../../protocol.js';
import type { Locked } from '../contender.js';
import { httpRoute } from '../http-route.js';

export const open = (endpoint: Endpoint): Promise<Locked> => httpRoute(endpoint, '/ping/locked/');
