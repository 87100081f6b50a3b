# The ledger team owns the accounts service. See docs/hub.md.
team: ledger

components:
  accounts:
    share: [payments, statements]
    build: sh ../../matrix/bank/install.sh
    start: accounts --service "accounts=$SOAPSTONE_PORT"
    suite:
      project: accounts.yaml
      vars: {accounts: "${SOAPSTONE_ACCOUNTS_PORT}", contract: "${SOAPSTONE_ACCOUNTS_CONTRACT}"}
    save: true
