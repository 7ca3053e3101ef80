export { describeStoreContract } from './contract/describe-store-contract.js';
export type { StoreContractOptions, TestRunner } from './contract/describe-store-contract.js';
export { createLockTestKit, LockTestKit } from './lock-test-kit.js';
export type { BusyOptions, LockTestOptions } from './lock-test-kit.js';
export { LockTestingModule } from './lock-testing.module.js';
export type { KeyPattern } from './simulation.js';
