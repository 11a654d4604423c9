package passwd_test

import (
	"context"
	"fmt"
	"log"

	"github.com/secretkit/secretkit/passwd"
	"github.com/secretkit/secretkit/policy"
)

// In an operator, pass the entries to secretkit.Writer.Ensure.
func Example() {
	adopted := policy.Stored{Data: policy.Data{"password": []byte("pencil"), "scram": []byte("of an earlier password")}}
	decision, err := policy.Decide(context.Background(), adopted, []policy.Entry{
		policy.Once("password", policy.Password(32)),
		passwd.Bcrypt("bcrypt", "password"),
		passwd.SCRAM("scram", "password"),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision)
	// Output: [{password Kept } {bcrypt Created Absent} {scram Replaced InputsChanged}]
}
