package crd

import (
	"fmt"
	"hash/maphash"
	"runtime"
	"sync"
	"weak"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// A cacheKey identifies a CRD and its content at one time.
type cacheKey struct {
	crd     weak.Pointer[apiextensionsv1.CustomResourceDefinition]
	content uint64
}

var contentSeed = maphash.MakeSeed()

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
// pointer and content, and keeps the result for as long as the CRD is reachable.
// It does not modify the CRD.
func Compile(crd *apiextensionsv1.CustomResourceDefinition) (*Definition, error) {
	content, err := crd.Marshal()
	if err != nil {
		return nil, fmt.Errorf("encoding the CRD %q: %w", crd.Name, err)
	}
	key := cacheKey{weak.Make(crd), maphash.Bytes(contentSeed, content)}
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
