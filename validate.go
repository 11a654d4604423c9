package secretkit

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

// validateName and validateKeys are for the way to the server. What a cache has, the server has validated.
func validateName(key client.ObjectKey) error {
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

func validateKeys(keys []string) error { return validateAbsent(keys, &corev1.Secret{}) }

// validateAbsent validates the keys that are not stored, such as a Previous key.
func validateAbsent(keys []string, stored *corev1.Secret) error {
	for _, k := range keys {
		if _, ok := stored.Data[k]; ok {
			continue
		}
		if problems := validation.IsConfigMapKey(k); len(problems) > 0 {
			return fault.Invalid.Errorf("invalid key %.260q: %s", k, strings.Join(problems, "; "))
		}
	}
	return nil
}

// undeclared returns the first of some keys that is not declared.
func undeclared(some, declared []string) (key string, found bool) {
	if len(some) == 0 {
		return "", false
	}
	declared = slices.Sorted(slices.Values(declared))
	for _, key := range some {
		if _, ok := slices.BinarySearch(declared, key); !ok {
			return key, true
		}
	}
	return "", false
}

// typeOf allows for fake clients, which do not default the type.
func typeOf(s *corev1.Secret) corev1.SecretType { return cmp.Or(s.Type, corev1.SecretTypeOpaque) }

// validateContent refuses what the API server would, since the server's message
// can quote a value, and a fake client would not refuse at all.
func validateContent(s *corev1.Secret) error {
	size := 0
	for _, v := range s.Data {
		size += len(v)
	}
	if size > corev1.MaxSecretSize {
		return fault.Invalid.Errorf("its values total %d bytes, and a Secret holds at most %d (1 MiB)", size, corev1.MaxSecretSize)
	}
	if lack := lacks(s); lack != "" {
		return fault.Invalid.Errorf("type %s needs %s", s.Type, lack)
	}
	return nil
}

// needs reports whether s's type would refuse data for want of the key.
func needs(s *corev1.Secret, data map[string][]byte, key string) bool {
	return slices.Contains(typeKeys[s.Type], key) && lacks(&corev1.Secret{ObjectMeta: s.ObjectMeta, Type: s.Type, Data: data}) != ""
}

var typeKeys = map[corev1.SecretType][]string{
	corev1.SecretTypeTLS:              {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
	corev1.SecretTypeBasicAuth:        {corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey},
	corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey},
	corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
	corev1.SecretTypeDockercfg:        {corev1.DockerConfigKey},
}

func lacks(s *corev1.Secret) string {
	has := func(key string) bool { _, ok := s.Data[key]; return ok }
	object := func(key string) string {
		if json.Unmarshal(s.Data[key], &map[string]json.RawMessage{}) != nil {
			return "a JSON object under the key " + key
		}
		return ""
	}
	switch t := s.Type; {
	case t == corev1.SecretTypeTLS && (!has(corev1.TLSCertKey) || !has(corev1.TLSPrivateKeyKey)):
		return "the keys tls.crt and tls.key"
	case t == corev1.SecretTypeBasicAuth && !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey):
		return "the key username or password"
	case t == corev1.SecretTypeSSHAuth && len(s.Data[corev1.SSHAuthPrivateKey]) == 0:
		return "a value under the key ssh-privatekey"
	case t == corev1.SecretTypeServiceAccountToken && s.Annotations[corev1.ServiceAccountNameKey] == "":
		return "the annotation " + corev1.ServiceAccountNameKey
	case t == corev1.SecretTypeDockerConfigJson:
		return object(corev1.DockerConfigJsonKey)
	case t == corev1.SecretTypeDockercfg:
		return object(corev1.DockerConfigKey)
	}
	return ""
}
