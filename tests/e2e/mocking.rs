//! `soapstone mock`.
