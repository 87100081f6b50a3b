{{- range $w := include "soapstone.workloads" . | fromJsonArray }}
{{- $it := dict "root" $ "w" $w }}
---
apiVersion: apps/v1
kind: {{ if $w.stable }}StatefulSet{{ else }}Deployment{{ end }}
{{ include "soapstone.metadata" $it }}
spec:
  {{- if not $w.autoscaling.enabled }}
  replicas: {{ int $w.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "soapstone.pods" $it | nindent 6 }}
  {{- if $w.stable }}
  serviceName: {{ $w.name }}
  podManagementPolicy: Parallel
  {{- else }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  template:
    {{- include "soapstone.pod" $it | nindent 4 }}
  {{- if $w.storage.persistent }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $w.storage.size }}}}
        {{- with $w.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
{{- end }}
