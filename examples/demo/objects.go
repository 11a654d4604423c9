package main

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"os"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Examples are main packages, so their types cannot be imported.
type object = unstructured.Unstructured

func named(apiVersion, kind, namespace, name string) *object {
	obj := &object{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

// manifests reads a file in the example's config folder.
func (s *demo) manifests(file string) []*object {
	text, err := os.ReadFile(s.config(file))
	s.must(err)
	var objects []*object
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		var obj *object // stays nil for an empty document
		if err = decoder.Decode(&obj); errors.Is(err, io.EOF) {
			return objects
		}
		s.must(err)
		if obj != nil {
			objects = append(objects, obj)
		}
	}
}

// createSample creates sample.yaml in a new namespace.
func (s *demo) createSample(namespace string) {
	s.create("", named("v1", "Namespace", "", namespace))
	s.create(namespace, s.manifests("sample.yaml")...)
}

// create puts objects that name no namespace into the given one.
func (s *demo) create(namespace string, objects ...*object) {
	for _, obj := range objects {
		obj = obj.DeepCopy()
		if obj.GetNamespace() == "" {
			obj.SetNamespace(namespace)
		}
		s.must(s.client.Create(s.ctx, obj))
	}
}

func (s *demo) get(ref *object) *object {
	obj := ref.DeepCopy()
	s.must(s.client.Get(s.ctx, client.ObjectKeyFromObject(ref), obj))
	return obj
}

func (s *demo) exists(ref *object) bool {
	err := s.client.Get(s.ctx, client.ObjectKeyFromObject(ref), ref.DeepCopy())
	s.must(client.IgnoreNotFound(err))
	return err == nil
}

func (s *demo) patch(ref *object, mergePatch string) {
	s.must(s.client.Patch(s.ctx, ref.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(mergePatch))))
}

// awaitReason waits until the Ready condition has this reason for the current
// spec, and returns its message.
func (s *demo) awaitReason(ref *object, reason string) string {
	var ready *metav1.Condition
	s.await(ref.GetKind()+" "+client.ObjectKeyFromObject(ref).String()+" to be "+reason, func() bool {
		var read struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		obj := s.get(ref)
		s.must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &read))
		ready = meta.FindStatusCondition(read.Status.Conditions, "Ready")
		return ready != nil && ready.Reason == reason && ready.ObservedGeneration == obj.GetGeneration()
	})
	return ready.Message
}

// field returns a string field, or "" if it is absent.
func field(obj *object, path ...string) string {
	text, _, _ := unstructured.NestedString(obj.Object, path...)
	return text
}

// value returns the content of a Secret's key, or "" if it is absent.
func value(secret *object, key string) string {
	text, _ := base64.StdEncoding.DecodeString(field(secret, "data", key)) // the server encoded it
	return string(text)
}
