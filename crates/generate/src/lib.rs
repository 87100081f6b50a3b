//! Valid and invalid samples from a contract.
