{{/* A workload's pod template. It takes `root` and `w`. */}}
{{- define "soapstone.pod" -}}
{{- $v := .root.Values }}
{{- $w := .w }}
{{- $secrets := dict "keys" (include "soapstone.keysSecret" .root) }}
{{- if ne $w.service "hub" }}
  {{- with include "soapstone.natsSecret" .root }}{{ $_ := set $secrets "nats" . }}{{ end }}
  {{- with $v.nats.tls.secret }}{{ $_ := set $secrets "nats-tls" . }}{{ end }}
{{- end -}}
metadata:
  labels:
    {{- include "soapstone.pods" . | nindent 4 }}
    {{- with $w.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    # These two are read only at the start. A change to keys.json needs no restart.
    checksum/secrets: {{ list $v.keys.serviceKey $v.nats.credentials | toJson | sha256sum | quote }}
    {{- with $w.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  automountServiceAccountToken: false
  # Their variables would start with SOAPSTONE_, like ours.
  enableServiceLinks: false
  terminationGracePeriodSeconds: 30
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    {{- with $v.user }}
    runAsUser: {{ int . }}
    runAsGroup: {{ int . }}
    fsGroup: {{ int . }}
    fsGroupChangePolicy: OnRootMismatch
    {{- end }}
  {{- with $v.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
  {{- with get $w $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "soapstone.pods" . | nindent 10 }}
  containers:
    - name: {{ $w.service }}
      image: {{ printf "%s:%s" $v.image.repository ($v.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $v.image.pullPolicy }}
      args: [serve, {{ $w.service }}]
      env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        {{- range $name, $value := include "soapstone.env" . | fromJson }}
        - {name: {{ quote $name }}, value: {{ quote $value }}}
        {{- end }}
      ports:
        - {name: http, containerPort: 8700}
      startupProbe:
        httpGet: {path: {{ ternary "/readyz" "/healthz" (eq $w.service "gateway") }}, port: http}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 300
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
        failureThreshold: 6
      # A Gateway or a hub that has once been ready stays in its Service, to say why it declines work.
      readinessProbe:
        httpGet: {path: {{ ternary "/healthz" "/readyz" (has $w.service (list "gateway" "hub")) }}, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- if $w.public }}
      # It serves on until the Service has stopped sending to it.
      lifecycle:
        preStop:
          sleep: {seconds: 5}
      {{- end }}
      resources: {{ toJson $w.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /data}
        {{- range $name, $_ := $secrets }}
        - {name: {{ $name }}, mountPath: /{{ $name }}, readOnly: true}
        {{- end }}
        {{- with $w.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    {{- if not $w.storage.persistent }}
    - {name: data, emptyDir: {sizeLimit: {{ $w.storage.size }}}}
    {{- end }}
    {{- range $name, $secret := $secrets }}
    - {name: {{ $name }}, secret: {secretName: {{ quote $secret }}, defaultMode: 288}}
    {{- end }}
    {{- with $w.volumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
