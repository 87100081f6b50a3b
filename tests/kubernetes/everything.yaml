# Values that take every other branch of the chart than the defaults do.
image: {repository: registry.example/soapstone, tag: "1", pullSecrets: [registry]}
keys: {file: '{"format": 1, "keys": {}, "quotas": {}}', serviceKey: soapstone_0}
nats:
  urls: ["tls://a.nats:4222", "tls://b.nats:4222"]
  credentials: "user:pass word"
  tls: {secret: nats-tls, mutual: true}
env: {OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector:4318"}
ipFamily: IPv6
user: null
defaults:
  autoscaling: {enabled: false}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{key: tests, operator: Exists}]
  podLabels: {team: "007"}
  podAnnotations: {note: "a: b"}
  volumes: [{name: roots, configMap: {name: roots}}]
  volumeMounts: [{name: roots, mountPath: /roots}]
scheduler: {storage: {persistent: false}}
hub: {enabled: false}
pools:
  default: null
  payments-and-lending:
    allow: ["*.bank.svc.cluster.local"]
    tenants: [payments, lending]
    peers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: bank}}}]
    storage: {className: fast}
  closed:
    peers: []
    wires: {from: 9200, to: 9200}
    autoscaling: {enabled: true, maxReplicas: 4}
ingress: {className: nginx, host: tests.example, annotations: {a: "1"}}
networkPolicy:
  clients: []
  extraEgress: [{ports: [{port: 4318}]}]
