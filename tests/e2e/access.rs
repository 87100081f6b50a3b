//! TLS, proxies, authentication, cookies and redirects.
