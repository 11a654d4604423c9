package crd

import (
	"runtime"
	"sync"
	"weak"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type cacheKey = weak.Pointer[apiextensionsv1.CustomResourceDefinition]

// A compilation is the cached result of Compile. It must not point into its CRD, or
// neither would ever be freed.
type compilation struct {
	once       sync.Once
	definition *Definition
	err        error
}

// compilations maps a cacheKey to a *compilation.
var compilations sync.Map

// Compile checks a CRD and prepares it for use. It does the work once for each
// pointer, and keeps the result for as long as the CRD is reachable. It does
// not modify the CRD, and does not see later changes to it.
func Compile(crd *apiextensionsv1.CustomResourceDefinition) (*Definition, error) {
	key := weak.Make(crd)
	entry, ok := compilations.Load(key)
	if !ok {
		if entry, ok = compilations.LoadOrStore(key, &compilation{}); !ok {
			runtime.AddCleanup(crd, func(key cacheKey) { compilations.Delete(key) }, key)
		}
	}
	c := entry.(*compilation)
	c.once.Do(func() { c.definition, c.err = compile(crd.DeepCopy()) })
	return c.definition, c.err
}
