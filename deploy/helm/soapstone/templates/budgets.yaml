{{- range $w := include "soapstone.workloads" . | fromJsonArray }}
{{- if or $w.autoscaling.enabled (gt (int $w.replicas) 1) }}
{{- $it := dict "root" $ "w" $w }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "soapstone.metadata" $it }}
spec:
  maxUnavailable: 1
  # No pod is ready while NATS is away, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "soapstone.pods" $it | nindent 6 }}
{{- end }}
{{- end }}
