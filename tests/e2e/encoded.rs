//! rpc/encoded messages, and WSDL 2.0.
