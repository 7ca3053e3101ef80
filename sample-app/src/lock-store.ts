import { storeFromUrl } from 'nestjs-distributed-lock/url';

// Memory locks exclude nobody outside this process. A real app should insist on the variable.
export const lockStore = await storeFromUrl(process.env.LOCK_STORE_URL || 'memory://');
