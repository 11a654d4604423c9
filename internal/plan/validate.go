package plan

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
)

// ValidateName is for a Secret that is about to be requested. The API server has already validated
// anything that is in the cache.
func ValidateName(key client.ObjectKey) error {
	namespace, name := key.Namespace, key.Name
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		if len(name) > validation.DNS1123SubdomainMaxLength {
			problems = append(problems, "metadata.Name shortens a derived name")
		}
		return fault.Invalid.Errorf("secret %.260q: invalid name: %s", name, strings.Join(problems, "; "))
	}
	if namespace == "" {
		return fault.Invalid.Errorf("secret %s: set Namespace, since the owner has none", name)
	}
	if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
		return fault.Invalid.Errorf("secret %s: invalid namespace %.70q: %s", name, namespace, strings.Join(problems, "; "))
	}
	return nil
}

// ValidateAbsent validates the names of the declared keys that are not stored, such as a Previous
// key. The API server has validated the others.
func (k *DeclaredKeys) ValidateAbsent(stored map[string][]byte) error {
	for _, key := range k.Keys {
		if _, ok := stored[key]; ok {
			continue
		}
		if problems := validation.IsConfigMapKey(key); len(problems) > 0 {
			return fault.Invalid.Errorf("invalid key %.260q: %s", key, strings.Join(problems, "; "))
		}
	}
	return nil
}

// orOpaque defaults a Secret's type, which fake clients do not do.
func orOpaque(kind corev1.SecretType) corev1.SecretType { return cmp.Or(kind, corev1.SecretTypeOpaque) }

// validateContent rejects content that the API server would reject. The API server's
// message can quote a value, and a fake client does not validate at all.
func validateContent(kind corev1.SecretType, data map[string][]byte, annotations map[string]string) error {
	size := 0
	for _, v := range data {
		size += len(v)
	}
	if size > corev1.MaxSecretSize {
		return fault.Invalid.Errorf("its values total %d bytes, and a Secret holds at most %d (1 MiB)", size, corev1.MaxSecretSize)
	}
	if missing := missingForType(kind, data, annotations); missing != "" {
		return fault.Invalid.Errorf("type %s needs %s", kind, missing)
	}
	return nil
}

// typeRequiresKey reports whether key is one of the keys of s's type, and data is
// incomplete for that type.
func typeRequiresKey(s *corev1.Secret, data map[string][]byte, key string) bool {
	return slices.Contains(typeKeys[s.Type], key) && missingForType(s.Type, data, s.Annotations) != ""
}

var typeKeys = map[corev1.SecretType][]string{
	corev1.SecretTypeTLS:              {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
	corev1.SecretTypeBasicAuth:        {corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey},
	corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey},
	corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
	corev1.SecretTypeDockercfg:        {corev1.DockerConfigKey},
}

// missingForType describes what a Secret lacks for its type, or returns "".
func missingForType(kind corev1.SecretType, data map[string][]byte, annotations map[string]string) string {
	has := func(key string) bool { _, ok := data[key]; return ok }
	object := func(key string) string {
		if json.Unmarshal(data[key], &map[string]json.RawMessage{}) != nil {
			return "a JSON object under the key " + key
		}
		return ""
	}
	switch {
	case kind == corev1.SecretTypeTLS && (!has(corev1.TLSCertKey) || !has(corev1.TLSPrivateKeyKey)):
		return "the keys tls.crt and tls.key"
	case kind == corev1.SecretTypeBasicAuth && !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey):
		return "the key username or password"
	case kind == corev1.SecretTypeSSHAuth && len(data[corev1.SSHAuthPrivateKey]) == 0:
		return "a value under the key ssh-privatekey"
	case kind == corev1.SecretTypeServiceAccountToken && annotations[corev1.ServiceAccountNameKey] == "":
		return "the annotation " + corev1.ServiceAccountNameKey
	case kind == corev1.SecretTypeDockerConfigJson:
		return object(corev1.DockerConfigJsonKey)
	case kind == corev1.SecretTypeDockercfg:
		return object(corev1.DockerConfigKey)
	}
	return ""
}
