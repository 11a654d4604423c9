package main

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func bundleSteps(s *demo) {
	operator := s.operator("bundle")
	revision := named("bundle.example.com/v1", "Revision", "shop", "shop-v1")
	// act returns the condition's message, and the operator's writes.
	act := func(reason string) (string, writes) {
		message := s.awaitReason(revision, reason)
		operator.settle()
		return message, s.writes().of("ConfigMap")
	}

	s.step("Create a Revision whose manifests are in an immutable Secret.")
	s.createSample("shop")
	_, applied := act("Reconciled")
	s.claim(len(applied) == 2, "its two ConfigMaps were written, once each")

	s.step("Restart the operator.")
	operator.restart()
	_, applied = act("Reconciled")
	s.claim(len(applied) == 0, "it reconciled, and wrote nothing")

	original := s.manifests("sample.yaml")[0]
	replace := func(secret *object) {
		s.must(s.client.Delete(s.ctx, named("v1", "Secret", "shop", original.GetName())))
		s.create("shop", secret)
	}

	s.step("Delete the Secret, and create it again with another currency.")
	swapped := original.DeepCopy()
	settings := strings.Replace(field(original, "stringData", "settings.yaml"), "EUR", "USD", 1)
	s.must(unstructured.SetNestedField(swapped.Object, settings, "stringData", "settings.yaml"))
	replace(swapped)
	operator.settle()
	message, applied := act("PreconditionsNotMet")
	s.claim(len(applied) == 0, "the Revision is blocked, and nothing was applied")
	fmt.Println("   Its condition says:", message)

	s.step("Put the first content back.")
	replace(original)
	_, applied = act("Reconciled")
	s.claim(len(applied) == 0, "the Revision is Ready again, with no write")
}
