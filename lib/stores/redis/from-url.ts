import type { StoreUrlReader } from '../store-from-url.js';
import { redisStore } from './index.js';

export const fromUrl: StoreUrlReader = (url) => redisStore(url);
