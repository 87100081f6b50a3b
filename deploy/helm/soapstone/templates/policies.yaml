{{- /* A rule with no peers would allow everyone, so each stands inside a `with`. */}}
{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- range $w := include "soapstone.workloads" . | fromJsonArray }}
{{- $it := dict "root" $ "w" $w }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "soapstone.metadata" $it }}
spec:
  podSelector:
    matchLabels:
      {{- include "soapstone.pods" $it | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "soapstone.selector" $ | nindent 14 }}
      ports: [{port: 8700}]
    {{- with and $w.public $policy.clients }}
    - from: {{ toJson . }}
      ports: [{port: 8700}]
    {{- end }}
    {{- with and $w.pool $w.peers }}
    - from: {{ toJson . }}
      ports: [{port: {{ int $w.wires.from }}, endPort: {{ int $w.wires.to }}}]
    {{- end }}
  egress:
    - to:
        - podSelector:
            matchLabels:
              {{- include "soapstone.selector" $ | nindent 14 }}
      ports: [{port: 8700}]
    # A node's own name server is no pod, so this names no peer.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- with and (ne $w.service "hub") $policy.nats.peers }}
    - to: {{ toJson . }}
      ports: [{port: {{ int $policy.nats.port }}}]
    {{- end }}
    {{- with $w.peers }}
    - to: {{ toJson . }}
    {{- end }}
    {{- with $policy.extraEgress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
{{- end }}
