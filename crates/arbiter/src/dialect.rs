//! [`Dialect`]: how a component's messages are packed.

use std::time::SystemTime;

use soapstone_wsse::{Policy, Security};

use crate::Packet;

#[derive(Debug, Default)]
pub struct Dialect {
    pub security: Security,
    pub is_rest: bool,
}

impl Dialect {
    pub(crate) fn policy(&self, is_request: bool) -> &Policy {
        if is_request { &self.security.request } else { &self.security.response }
    }

    /// Packs a message of ours.
    pub fn pack(&self, mut packet: Packet, now: SystemTime) -> Result<Packet, String> {
        if !packet.body.is_empty() {
            let envelope = String::from_utf8_lossy(&packet.body).into_owned();
            let protected = self.policy(packet.status.is_none()).protect(envelope, now)?;
            packet.plain = Some(std::mem::replace(&mut packet.body, protected.into()));
        }
        Ok(packet)
    }
}
