{{/*
Every service and pool with its defaults filled in, as JSON. Each also gets:
  service, component, name
  stable    its pods keep their names and their stores
  public    clients reach it
*/}}
{{- define "soapstone.workloads" -}}
{{- $all := list }}
{{- /* The Gateway refuses early what no pool allows, and fetches contracts. */}}
{{- $reach := dict "allow" list "listen" list "peers" list }}
{{- range $name, $given := .Values.pools }}
  {{- if not (kindIs "invalid" $given) }}
    {{- $w := mergeOverwrite (deepCopy $.Values.defaults) (deepCopy $.Values.poolDefaults) (deepCopy $given) }}
    {{- $ports := printf "%d-%d" (int $w.wires.from) (int $w.wires.to) }}
    {{- $listen := list (printf "%s:%s" (ternary "[::]" "0.0.0.0" (eq $.Values.ipFamily "IPv6")) $ports) }}
    {{- $_ := merge $w (dict "service" "executor" "component" (printf "executor-%s" $name) "pool" $name "listen" $listen "stable" true) }}
    {{- range $key, $sofar := $reach }}{{ $_ := set $reach $key (concat $sofar (get $w $key) | uniq) }}{{ end }}
    {{- $all = append $all $w }}
  {{- end }}
{{- end }}
{{- if not $all }}{{ fail "`pools` needs at least one pool" }}{{ end }}
{{- range $service := list "gateway" "runner" "scheduler" "reporter" "hub" }}
  {{- $w := mergeOverwrite (deepCopy $.Values.defaults) (deepCopy (get $.Values $service)) }}
  {{- $_ := merge $w (dict "service" $service "component" $service "stable" $w.storage.persistent) }}
  {{- if eq $service "gateway" }}{{ $_ := merge $w $reach (dict "public" true) }}{{ end }}
  {{- if eq $service "hub" }}
    {{- /* Its store has one owner. */}}
    {{- $_ := mergeOverwrite $w (dict "public" true "stable" true "replicas" 1 "autoscaling" (dict "enabled" false)) }}
  {{- end }}
  {{- if or (ne $service "hub") $w.enabled }}{{ $all = append $all $w }}{{ end }}
{{- end }}
{{- range $all }}{{ $_ := set . "name" (printf "%s-%s" (include "soapstone.name" $) .component) }}{{ end }}
{{- toJson $all }}
{{- end }}

{{/* A workload's variables, as JSON. It takes `root` and `w`. */}}
{{- define "soapstone.env" -}}
{{- $v := .root.Values }}
{{- $w := .w }}
{{- $six := eq $v.ipFamily "IPv6" }}
{{- $env := dict
  "SOAPSTONE_LISTEN" (ternary "[::]:8700" "0.0.0.0:8700" $six)
  "SOAPSTONE_STATE" "/data"
  "SOAPSTONE_KEYS" "/keys/keys.json"
  "SOAPSTONE_KEY_FILE" "/keys/service.key"
  "SOAPSTONE_KEEP" $v.keep
  "SOAPSTONE_LEASE" $v.lease
  "SOAPSTONE_PATIENCE" $v.patience }}
{{- if $w.pool }}
  {{- $_ := set $env "SOAPSTONE_POOL" $w.pool }}
  {{- $_ := set $env "SOAPSTONE_URL" (printf "http://$(POD_NAME).%s:8700" $w.name) }}
{{- else if not $w.public }}
  {{- $_ := set $env "SOAPSTONE_URL" (ternary "http://[$(POD_IP)]:8700" "http://$(POD_IP):8700" $six) }}
{{- end }}
{{- range $name, $rules := dict "SOAPSTONE_ALLOW" $w.allow "SOAPSTONE_ALLOW_LISTEN" $w.listen "SOAPSTONE_POOL_TENANTS" $w.tenants }}
  {{- if $rules }}{{ $_ := set $env $name (join "," $rules) }}{{ end }}
{{- end }}
{{- if and (eq $w.service "gateway") $v.hub.enabled }}
  {{- $_ := set $env "SOAPSTONE_HUB" (printf "http://%s-hub:8700" (include "soapstone.name" .root)) }}
{{- end }}
{{- if ne $w.service "hub" }}
  {{- $_ := set $env "SOAPSTONE_NATS" (join "," $v.nats.urls) }}
  {{- $_ := set $env "SOAPSTONE_NATS_PREFIX" $v.nats.prefix }}
  {{- if include "soapstone.natsSecret" .root }}{{ $_ := set $env "SOAPSTONE_NATS_CREDENTIALS" "/nats/credentials" }}{{ end }}
  {{- if $v.nats.tls.secret }}
    {{- $_ := set $env "SOAPSTONE_NATS_CA" "/nats-tls/ca.crt" }}
    {{- if $v.nats.tls.mutual }}
      {{- $_ := merge $env (dict "SOAPSTONE_NATS_CERT" "/nats-tls/tls.crt" "SOAPSTONE_NATS_KEY" "/nats-tls/tls.key") }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson (mergeOverwrite $env $v.env $w.env) }}
{{- end }}
