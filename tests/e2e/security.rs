//! WS-Security.
