{{- define "trtfarm.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "trtfarm.url" -}}
{{ .Values.url | default (printf "http://%s:7878" (include "trtfarm.name" .)) }}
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
