export { describeStoreContract } from './contract/describe-store-contract.js';
export type { StoreContractOptions, TestRunner } from './contract/describe-store-contract.js';
