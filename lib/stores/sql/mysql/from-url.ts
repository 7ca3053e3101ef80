import type { StoreUrlReader } from '../../store-from-url.js';
import { mysqlStore } from './index.js';

export const fromUrl: StoreUrlReader = (url) => mysqlStore(url);
