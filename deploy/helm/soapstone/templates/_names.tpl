{{/* What every name starts with. It leaves room for a pool's name and a pod's suffix. */}}
{{- define "soapstone.name" -}}
{{- if gt (len .Release.Name) 22 }}{{ fail "a release's name has at most 22 characters" }}{{ end }}
{{- .Release.Name }}
{{- end }}

{{- define "soapstone.selector" -}}
app.kubernetes.io/name: soapstone
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "soapstone.labels" -}}
{{ include "soapstone.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* These two take `root` and a workload `w`. */}}
{{- define "soapstone.pods" -}}
{{ include "soapstone.selector" .root }}
app.kubernetes.io/component: {{ .w.component }}
{{- end }}

{{- define "soapstone.metadata" -}}
metadata:
  name: {{ .w.name }}
  labels:
    {{- include "soapstone.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .w.component }}
{{- end }}

{{- define "soapstone.keysSecret" -}}
{{ .Values.keys.existingSecret | default (printf "%s-keys" (include "soapstone.name" .)) }}
{{- end }}

{{/* Empty if NATS needs no credentials. */}}
{{- define "soapstone.natsSecret" -}}
{{- if .Values.nats.existingSecret }}{{ .Values.nats.existingSecret }}
{{- else if .Values.nats.credentials }}{{ include "soapstone.name" . }}-nats-credentials
{{- end }}
{{- end }}
