// Package render turns an ordered list of settings into the bytes of a
// settings file, a connection string or a kubeconfig.
//
// The same settings always produce the same bytes, in slice order, and the application that
// parses them gets exactly the values that you passed. If a format cannot represent a value,
// the function returns an error that names the key and the cause, but never the value. Package
// outcome reports that error as InvalidInput.
//
// The output is a stable format. It does not depend on an external encoder, a Unicode table or
// map order, so upgrading Go or this library restarts no pod.
//
// [Override] merges a user's settings over the operator's. A [Table] maps the fields of a
// resource to settings, and reports which of them changed. [AppendTemplates] lets a user choose
// further keys of a Secret, and their formats.
//
// Every function is safe for concurrent use and does not modify its arguments. docs/reference/formats.md
// in the repository lists what each format rejects.
package render
