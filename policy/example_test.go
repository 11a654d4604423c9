package policy_test

import (
	"context"
	"fmt"
	"log"

	"github.com/secretkit/secretkit/policy"
)

func ExampleDecide() {
	stored := policy.Stored{Data: policy.Data{"password": []byte("hunter2"), "host": []byte("old")}}
	decision, err := policy.Decide(context.Background(), stored, []policy.Entry{
		policy.Once("password", policy.Password(32)),
		policy.Once("cookie-key", policy.Hex(32)),
		policy.Always("host", policy.Text("db.shop.svc")),
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, v := range decision.Verdicts {
		fmt.Println(v.Key, v.Action)
	}
	fmt.Println(decision.Data) // prints only the key names
	// Output:
	// password Kept
	// cookie-key Created
	// host Replaced
	// ["cookie-key" "host" "password"]
}

func ExampleRotating() {
	var stored policy.Stored
	for _, annotation := range []string{"", "march", "march", "june"} {
		entry := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: policy.Text(annotation)})
		entry.Previous = "previous-password"
		decision, err := policy.Decide(context.Background(), stored, []policy.Entry{entry})
		if err != nil {
			log.Fatal(err)
		}
		stored.Data, stored.State = decision.Data, decision.State
		fmt.Printf("%q: %s %v\n", annotation, decision.Verdicts[0].Action, decision.Data)
	}
	// Output:
	// "": Created ["password"]
	// "march": Replaced ["password" "previous-password"]
	// "march": Unchanged ["password" "previous-password"]
	// "june": Replaced ["password" "previous-password"]
}
