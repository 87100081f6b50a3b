{{- range $w := include "soapstone.workloads" . | fromJsonArray }}
{{- if $w.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "soapstone.metadata" (dict "root" $ "w" $w) }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: {{ if $w.stable }}StatefulSet{{ else }}Deployment{{ end }}
    name: {{ $w.name }}
  minReplicas: {{ int $w.replicas }}
  maxReplicas: {{ max $w.replicas $w.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $w.autoscaling.cpuPercent }}}
  behavior:
    # A replica that goes hands its tasks over, so they go one by one.
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
{{- end }}
