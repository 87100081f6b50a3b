//! SoapUI projects.
