package sim

import (
	"fmt"
	"net/http"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

func (c *Cluster) patch(r request, patchType types.PatchType, patch []byte, opts *metav1.PatchOptions) (client.Object, error) {
	if patchType != types.JSONPatchType && patchType != types.MergePatchType && patchType != types.ApplyPatchType &&
		(patchType != types.StrategicMergePatchType || !r.kind.builtin) {
		return nil, statusError(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
			fmt.Sprintf("the body of the request was in an unknown format: %s does not accept %s", r.kind.resource, patchType))
	}
	if err := r.setOptions("PatchOptions", metavalidation.ValidatePatchOptions(opts, patchType), opts.FieldManager, opts.FieldValidation, opts.DryRun); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	current := c.current(r)
	if patchType == types.ApplyPatchType {
		return c.apply(r, current, patch, opts.Force != nil && *opts.Force)
	}
	if current == nil {
		return nil, r.notFound()
	}
	old, err := current.as(r.kind)
	if err != nil {
		return nil, err
	}
	patched, err := patchJSON(old, patchType, patch)
	if err != nil {
		return nil, err
	}
	obj, err := r.kind.decode(patched, r.strict)
	if err != nil {
		// Like the real API server, this quotes the whole object, including a
		// Secret's values.
		return nil, apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), string(patched), err.Error())})
	}
	if err := r.checkBody(obj); err != nil {
		return nil, err
	}
	if err := c.trackUpdate(&r, current, obj); err != nil {
		return nil, err
	}
	return c.replace(r, current, obj)
}

func patchJSON(old client.Object, patchType types.PatchType, patch []byte) ([]byte, error) {
	doc, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	switch patchType {
	case types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(patch); err != nil {
			break
		}
		if doc, err = operations.Apply(doc); err != nil {
			return nil, apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
		}
	case types.MergePatchType:
		doc, err = jsonpatch.MergePatch(doc, patch)
	default:
		doc, err = strategicpatch.StrategicMergePatch(doc, patch, old)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return doc, nil
}

// apply is server-side apply. It creates the object if current is nil.
func (c *Cluster) apply(r request, current *version, patch []byte, force bool) (client.Object, error) {
	if current == nil && r.status {
		return nil, r.notFound()
	}
	config := &unstructured.Unstructured{}
	data, err := yaml.YAMLToJSON(patch)
	if err == nil {
		err = json.Unmarshal(data, &config.Object)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding YAML: " + err.Error())
	}
	obj, err := c.merge(&r, current, config, force)
	if err != nil {
		return nil, err
	}
	if current == nil && obj.GetUID() != "" {
		return nil, r.conflict("uid mismatch: the provided object specified UID %s, and no existing object was found", obj.GetUID())
	}
	if err := r.checkBody(obj); err != nil {
		return nil, err
	}
	if current != nil {
		return c.replace(r, current, obj)
	}
	if !r.dryRun {
		obj.SetResourceVersion("") // An apply may set a resourceVersion, unlike a create.
	}
	return c.insert(r, obj)
}
