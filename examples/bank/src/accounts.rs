//! The accounts: the one service that holds state, with operations to set, get and reset it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::faults::{Bug, LARGE, Planted, UNLUCKY, is_savings};
use crate::releases::Releases;
use crate::soap::{Fields, Message, Refusal, money};

pub(crate) struct Accounts {
    planted: Planted,
    releases: Releases,
    balances: Mutex<HashMap<String, i64>>,
}

impl Accounts {
    pub(crate) fn new(planted: Planted, releases: Releases) -> Self {
        Self { planted, releases, balances: Mutex::default() }
    }

    pub(crate) async fn serve(&self, request: &Message) -> Result<Fields, Refusal> {
        if self.planted.has(Bug::AccountsHang)
            && request.operation == "debit"
            && request.cents("amount")? == UNLUCKY
        {
            std::future::pending::<()>().await;
        }
        let mut balances = self.balances.lock().unwrap_or_else(PoisonError::into_inner);
        match &*request.operation {
            "resetState" => balances.clear(),
            "hasAccount" if self.releases.knows_has_account() => {
                let is_known = balances.contains_key(request.text("account")?);
                return Ok(vec![("known", is_known.to_string())]);
            }
            "setState" => drop(
                balances.insert(request.text("account")?.to_owned(), request.cents("balance")?),
            ),
            _ => {
                let account = request.text("account")?;
                let balance = balances
                    .get_mut(account)
                    .ok_or_else(|| Refusal::client(format!("there is no account {account}")))?;
                return self.operate(request, account, balance);
            }
        }
        Ok(Vec::new())
    }

    fn operate(
        &self,
        request: &Message,
        account: &str,
        balance: &mut i64,
    ) -> Result<Fields, Refusal> {
        let has = |bug: Bug| self.planted.has(bug);
        let reported = match &*request.operation {
            "getBalance" if has(Bug::ErrorPage) && is_savings(account) => {
                return Err(Refusal::Page);
            }
            "getBalance" if has(Bug::DroppedCents) && *balance >= LARGE => {
                *balance - *balance % 100
            }
            "getBalance" | "getState" => *balance,
            "credit" => {
                let amount = request.cents("amount")?;
                let reported = *balance + amount;
                *balance =
                    reported + if has(Bug::DoubleCredit) && amount >= LARGE { amount } else { 0 };
                reported
            }
            "debit" if has(Bug::Crash) && *balance == 0 => {
                return Err(Refusal::server("division by zero"));
            }
            "debit" => {
                let left = Some(*balance - request.cents("amount")?).filter(|left| *left >= 0);
                let reported = left.unwrap_or(*balance);
                if !(has(Bug::LostDebit) && is_savings(account)) {
                    *balance = reported;
                }
                if has(Bug::CutConnection) && left == Some(0) {
                    return Err(Refusal::Cut);
                }
                let made = (self.releases.debit_flag(), left.is_some().to_string());
                return Ok(vec![made, ("balance", money(reported))]);
            }
            _ => return Err(request.unknown()),
        };
        Ok(vec![("balance", money(reported))])
    }
}
