{{- /* Replicas find each other through NATS, so only clients and wires need these. */}}
{{- range $w := include "soapstone.workloads" . | fromJsonArray }}
{{- if or $w.public $w.stable }}
{{- $it := dict "root" $ "w" $w }}
---
apiVersion: v1
kind: Service
{{ include "soapstone.metadata" $it }}
spec:
  {{- if not $w.public }}
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "soapstone.pods" $it | nindent 4 }}
  ports:
    - {name: http, port: 8700, targetPort: http}
{{- end }}
{{- end }}
