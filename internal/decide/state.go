package decide

import "time"

// State is what the next decision needs to know about each key. It contains no secret values.
// The JSON names of its fields are part of the stored format.
type State map[string]KeyState

// KeyState is the State of one key. A Secret stores the two parts apart.
type KeyState struct {
	Declared
	Origin `json:"-"`
}

// Declared is the part of a key's state that depends on who declares the key.
type Declared struct {
	// Keep is true if the key was last declared under None. Such a key is kept when it is
	// no longer declared.
	Keep bool `json:"keep,omitempty"`
	// Generated is true if the value cannot be computed again.
	Generated bool `json:"generated,omitempty"`
	// Found is true if the value existed before its entry was declared, and has not been
	// written since. It belongs to someone else, and is never removed.
	Found bool `json:"found,omitempty"`
	// Token and Inputs are fingerprints of the triggers with these names.
	Token  string `json:"token,omitempty"`
	Inputs string `json:"inputs,omitempty"`
}

// Origin is the part of a key's state that describes the value.
type Origin struct {
	// Fingerprint shows whether the value has been edited since Made. Only a value that a
	// generator made has one, because it would let a reader test guesses at any other.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Made is when the value was created or first seen. MaxAge counts from it.
	Made time.Time `json:"made,omitzero"`
	// Jitter is how much earlier than its MaxAge the value is replaced, in millionths.
	Jitter uint32 `json:"jitter,omitempty"`
	// Supplied is true if the user supplied the value.
	Supplied bool `json:"supplied,omitempty"`
	// Retired is true if a rotation has gone back to the value, which has yet to be replaced.
	Retired bool `json:"retired,omitempty"`
	// StageKey is true for KEY.next and KEY.previous, which are removed together with KEY.
	StageKey bool `json:"stageKey,omitempty"`
	// Waits counts the waits of a Published rotation that has not ended after a correction.
	Waits uint8 `json:"waits,omitempty"`
	// WaitingSince is when that wait began or, for KEY, when a rotation was abandoned, in Unix
	// seconds.
	WaitingSince int64 `json:"waitingSince,omitempty"`
	// Left is the policy.Reason why the value in KEY.previous stopped being the current one.
	Left string `json:"left,omitempty"`
	// AbandonedHash tells the abandoned value from most others. It is short, and depends on the
	// current value too.
	AbandonedHash string `json:"abandonedHash,omitempty"`
	// ByPerson is true if a person abandoned that rotation.
	ByPerson bool `json:"byPerson,omitempty"`
}
