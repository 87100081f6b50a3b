# See docs/operating.md.

# Build deploy/Dockerfile, and push it where the cluster can pull it.
image:
  repository: soapstone
  tag: ""   # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The files that `soapstone keys` makes. Give them with --set-file, or name a Secret of your own
# that holds them as `keys.json` and `service.key`. With neither, that Secret is RELEASE-keys.
keys:
  file: ""
  serviceKey: ""
  existingSecret: ""

# NATS 2.10.27 or later, with JetStream. The chart does not install one.
nats:
  urls: ["nats://nats:4222"]
  prefix: soapstone
  # A .creds file, an NKey seed, `user:password` or a token. Or name a Secret that holds it as
  # `credentials`.
  credentials: ""
  existingSecret: ""
  # A Secret with `ca.crt`, and with `tls.crt` and `tls.key` if `mutual` is set.
  tls: {secret: "", mutual: false}

# The same for every service. `soapstone serve --help` explains them.
keep: 30d
lease: 15s
patience: 5m
# More variables for every service, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}
# Of the pods' addresses.
ipFamily: IPv4

# What a service or a pool has, unless it says otherwise.
defaults:
  replicas: 2
  # With this, `replicas` is the least.
  autoscaling: {enabled: true, maxReplicas: 8, cpuPercent: 70}
  # A process does most of its work on one thread, so add replicas and not cores.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {cpu: "2", memory: 1Gi}
  # A store that is not persistent lasts as long as its pod.
  storage: {persistent: false, size: 10Gi, className: ""}
  env: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Such as a company's certificates, with SSL_CERT_FILE in `env`.
  volumes: []
  volumeMounts: []

gateway: {}
runner: {}
reporter: {}
scheduler:
  storage: {persistent: true}
hub:
  enabled: true
  storage: {persistent: true, size: 50Gi}
  # The addresses that it may watch and notify.
  allow: []

# The Executors, by the name of their pool. Each has a stable address for its wires:
# RELEASE-executor-POOL-0.RELEASE-executor-POOL, and so on.
pools:
  default: {}

# What a pool has on top of `defaults`, unless it says otherwise.
poolDefaults:
  # What projects may call, such as "*.bank.svc.cluster.local". With none, they can call nothing.
  allow: []
  # Only these may use the pool. With none, all may.
  tenants: []
  # The ports that wires may listen on.
  wires: {from: 9100, to: 9199}
  # The services under test, as a network policy's peers. The pool reaches them, and they reach
  # its wires. The default is this namespace.
  peers: [{podSelector: {}}]
  # Callers are configured with an Executor's address, so none should go away by itself.
  autoscaling: {enabled: false}
  storage: {persistent: true, size: 5Gi}

ingress:
  enabled: true
  className: ""
  annotations: {}
  host: soapstone.internal
  hubHost: hub.soapstone.internal
  # Requests carry keys, so there is always TLS. The default is RELEASE-tls.
  tlsSecret: ""

networkPolicy:
  enabled: true
  # Who may reach the Gateway and the hub. They still need a key.
  clients: [{namespaceSelector: {}}]
  nats: {peers: [{podSelector: {}}], port: 4222}
  # More rules for every service, such as for a telemetry collector or a watched repository.
  extraEgress: []

# The image's user. Set this to null where the cluster chooses one, as OpenShift does.
user: 10001
