{{- if .Values.ingress.enabled }}
{{- $name := include "soapstone.name" . }}
{{- $hosts := dict "gateway" .Values.ingress.host }}
{{- if and .Values.hub.enabled .Values.ingress.hubHost }}{{ $_ := set $hosts "hub" .Values.ingress.hubHost }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels:
    {{- include "soapstone.labels" . | nindent 4 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ values $hosts | sortAlpha | toJson }}
      secretName: {{ .Values.ingress.tlsSecret | default (printf "%s-tls" $name) | quote }}
  rules:
    {{- range $service, $host := $hosts }}
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}-{{ $service }}, port: {name: http}}
    {{- end }}
{{- end }}
