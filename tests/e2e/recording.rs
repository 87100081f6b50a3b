//! `soapstone record`.
