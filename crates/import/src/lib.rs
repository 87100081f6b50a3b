//! Converts SoapUI projects.
