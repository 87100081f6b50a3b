apiVersion: v2
name: soapstone
description: Tests architectures of SOAP services and names the one at fault
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
