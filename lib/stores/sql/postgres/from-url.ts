import type { StoreUrlReader } from '../../store-from-url.js';
import { postgresStore } from './index.js';

export const fromUrl: StoreUrlReader = (url) => postgresStore(url);
