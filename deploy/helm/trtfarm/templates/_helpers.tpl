{{- define "trtfarm.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "trtfarm.url" -}}
{{ .Values.url | default (printf "http://%s:7878" (include "trtfarm.name" .)) }}
{{- end }}

{{- define "trtfarm.image" -}}
image: {{ required "image must be the one that you built with deploy/docker/Dockerfile, as in --set image=REGISTRY/trtfarm:TAG" .Values.image | quote }}
imagePullPolicy: {{ quote .Values.imagePullPolicy }}
{{- end }}

{{- /* A pool's resources, with one GPU unless its limits name a device of NVIDIA's, such as a MIG slice. */}}
{{- define "trtfarm.resourcesWithGpu" -}}
{{- $resources := deepCopy . }}
{{- $limits := $resources.limits | default dict }}
{{- $hasDevice := false }}
{{- range keys $limits }}
{{- $hasDevice = or $hasDevice (hasPrefix "nvidia.com/" .) }}
{{- end }}
{{- if not $hasDevice }}
{{- $limits = set $limits "nvidia.com/gpu" 1 }}
{{- end }}
{{- set $resources "limits" $limits | toJson }}
{{- end }}

{{- define "trtfarm.pod" -}}
# Kubernetes would otherwise set TRTFARM_* variables for a Service of that name.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
{{- end }}

{{- define "trtfarm.confined" -}}
securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
{{- end }}
