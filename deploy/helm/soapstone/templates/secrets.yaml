{{- $secrets := dict }}
{{- with .Values.keys }}
{{- if or .file .serviceKey }}
  {{- if or .existingSecret (not (and .file .serviceKey)) }}
    {{- fail "give both keys.file and keys.serviceKey, or else keys.existingSecret" }}
  {{- end }}
  {{- $_ := set $secrets (include "soapstone.keysSecret" $) (dict "keys.json" .file "service.key" .serviceKey) }}
{{- end }}
{{- end }}
{{- with .Values.nats.credentials }}
  {{- if $.Values.nats.existingSecret }}{{ fail "give nats.credentials or nats.existingSecret, not both" }}{{ end }}
  {{- $_ := set $secrets (include "soapstone.natsSecret" $) (dict "credentials" .) }}
{{- end }}
{{- range $name, $files := $secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels:
    {{- include "soapstone.labels" $ | nindent 4 }}
data:
  {{- range $file, $content := $files }}
  {{ $file }}: {{ b64enc $content | quote }}
  {{- end }}
{{- end }}
