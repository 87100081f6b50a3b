//! Which team tests what after a release, and whether a version may be deployed.
