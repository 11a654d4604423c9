package manifest

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kjson "sigs.k8s.io/json"
)

// kubernetesTypes lists the types that operators embed most often. A CRD has no type
// names, so each type is recognized by some of its fields.
var kubernetesTypes = [][]string{
	{"nodeAffinity", "podAffinity"},           // Affinity
	{"name", "terminationMessagePath"},        // Container
	{"rollingUpdate", "type"},                 // DeploymentStrategy and similar types
	{"configMapRef", "prefix", "secretRef"},   // EnvFromSource
	{"fieldRef", "resourceFieldRef"},          // EnvVarSource
	{"matchExpressions", "matchLabels"},       // LabelSelector
	{"accessModes", "dataSource"},             // PersistentVolumeClaimSpec
	{"unhealthyPodEvictionPolicy"},            // PodDisruptionBudgetSpec
	{"containers", "dnsPolicy"},               // PodSpec
	{"httpGet", "tcpSocket"},                  // Probe, LifecycleHandler
	{"limits", "requests"},                    // ResourceRequirements
	{"key", "name", "optional"},               // SecretKeySelector, ConfigMapKeySelector
	{"runAsUser", "seLinuxOptions"},           // SecurityContext, PodSecurityContext
	{"externalName", "sessionAffinityConfig"}, // ServiceSpec
	{"effect", "tolerationSeconds"},           // Toleration
	{"maxSkew", "topologyKey"},                // TopologySpreadConstraint
	{"emptyDir", "hostPath"},                  // Volume
	{"mountPath", "mountPropagation"},         // VolumeMount
}

// isKubernetesType reports whether schema is one of kubernetesTypes, or a list of one.
func isKubernetesType(schema *apiextensionsv1.JSONSchemaProps) bool {
	if schema.Items != nil && schema.Items.Schema != nil {
		schema = schema.Items.Schema
	}
	lacks := func(name string) bool {
		_, ok := schema.Properties[name]
		return !ok
	}
	return schema.XEmbeddedResource ||
		slices.ContainsFunc(kubernetesTypes, func(names []string) bool { return !slices.ContainsFunc(names, lacks) })
}

// needsFields reports whether an object has a required field with no default.
func needsFields(schema *apiextensionsv1.JSONSchemaProps) bool {
	return slices.ContainsFunc(schema.Required, func(name string) bool { return schema.Properties[name].Default == nil })
}

// enumValues returns the scalars among the allowed values.
func enumValues(schema *apiextensionsv1.JSONSchemaProps) []any {
	var values []any
	for _, allowed := range schema.Enum {
		switch value := decode(&allowed); value.(type) {
		case string, bool, int64, float64:
			values = append(values, value)
		}
	}
	return values
}

// entryValues returns values that are safe to write to a map entry, if any are.
func entryValues(schema *apiextensionsv1.JSONSchemaProps) []any {
	switch {
	case schema.Type != "string" || schema.Pattern != "" || schema.Format != "" || schema.XIntOrString:
		return nil
	case len(schema.Enum) > 0:
		return enumValues(schema)
	}
	return []any{"a", "b"}
}

// decode returns a value of a schema in the types that Unstructured holds, or nil.
func decode(raw *apiextensionsv1.JSON) any {
	var value any
	if raw == nil || kjson.UnmarshalCaseSensitivePreserveInts(raw.Raw, &value) != nil {
		return nil
	}
	return value
}
