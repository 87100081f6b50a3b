//! The cash machine. It refuses large withdrawals itself, and passes all else to the gate.

use crate::faults::{Bug, Planted, is_swiss};
use crate::releases::Releases;
use crate::soap::{Fields, Message, Peer, Refusal, element, money};

/// The most that may be withdrawn at once.
pub(crate) const LIMIT: i64 = 50_000;

pub(crate) struct Atm {
    pub(crate) planted: Planted,
    pub(crate) releases: Releases,
    pub(crate) gate: Peer,
}

impl Atm {
    pub(crate) async fn serve(&self, request: &Message) -> Result<Fields, Refusal> {
        let mut fields = vec![("account", request.text("account")?.to_owned())];
        let (answer, shown_extra) = match &*request.operation {
            "balance" => {
                let answer = self.gate.call("getBalance", &fields).await?;
                return Ok(vec![("balance", money(answer.cents("balance")?))]);
            }
            "withdraw" => {
                let amount = request.cents("amount")?;
                if amount == 0 && self.releases.refuses_nothing() {
                    return Err(Refusal::client("the amount is zero"));
                }
                let counted =
                    if self.planted.has(Bug::LooseLimit) { amount - amount % 100 } else { amount };
                if counted > LIMIT {
                    let detail = element("atm", "overLimit", &vec![("limit", money(LIMIT))]);
                    return Err(Refusal::Fault(
                        "Client",
                        "the amount is over the limit".into(),
                        detail,
                    ));
                }
                fields.push(("amount", money(amount)));
                let is_stale = self.planted.has(Bug::StaleBalance) && amount == LIMIT;
                (self.gate.call("withdrawMoney", &fields).await?, if is_stale { amount } else { 0 })
            }
            "wire" => {
                let iban = request.text("iban")?;
                let point =
                    if self.planted.has(Bug::DecimalComma) && is_swiss(iban) { "," } else { "." };
                fields.extend([
                    ("iban", iban.to_owned()),
                    ("amount", money(request.cents("amount")?).replace('.', point)),
                ]);
                (self.gate.call("wireMoney", &fields).await?, 0)
            }
            _ => return Err(request.unknown()),
        };
        Ok(vec![
            ("status", answer.text("status")?.to_owned()),
            ("balance", money(answer.cents("balance")? + shown_extra)),
        ])
    }
}
