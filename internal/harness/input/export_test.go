package input

// Inflate returns the JSON in a token.
var Inflate = inflate
