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

func ExampleFile() {
	decision, err := policy.Decide(context.Background(), policy.Stored{}, []policy.Entry{
		policy.Once("password", policy.Password(32)),
		passwd.File("htpasswd", func(h *passwd.Hasher, earlier policy.Data) ([]byte, error) {
			password, err := earlier.Get("password")
			return []byte("admin:" + h.Bcrypt("admin", password) + "\n"), err
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.13s", decision.Data["htpasswd"])
	// Output: admin:$2a$10$
}
