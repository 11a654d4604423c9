package workload

import (
	"crypto/sha256"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// alphabet has the characters of Kubernetes' generated names.
	alphabet = "bcdfghjklmnpqrstvwxz2456789"
	maxLabel = validation.LabelValueMaxLength
	maxName  = validation.DNS1123SubdomainMaxLength
)

func hash(data []byte, length int) string {
	sum := sha256.Sum256(data)
	for i, b := range sum[:length] {
		sum[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(sum[:length])
}

func templateHash(template *corev1.PodTemplateSpec) string {
	data, _ := json.Marshal(template) // cannot fail on an API type
	return hash(data, 10)
}

// generatedName returns a name in the format of the server's generateName. It differs
// for each kind, prefix and index below maxPods.
func generatedName(kind, prefix string, index int) string {
	suffix := hash([]byte(kind+"/"+prefix), 4) + alphabet[index:index+1]
	return prefix[:min(len(prefix), maxLabel-len(suffix))] + suffix
}

// fit returns name+suffix in at most limit bytes. If it has to truncate name, it adds
// a hash so that similar names stay distinct.
func fit(name, suffix string, limit int) string {
	if len(name)+len(suffix) <= limit {
		return name + suffix
	}
	suffix = hash([]byte(name), 5) + suffix
	return name[:limit-len(suffix)] + suffix
}

func hostname(name, suffix string) string {
	return strings.ReplaceAll(fit(name, suffix, maxLabel), ".", "-")
}
