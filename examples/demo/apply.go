package main

func applySteps(s *demo) {
	operator := s.operator("apply")
	site := named("apply.example.com/v1", "Site", "shop", "shop")
	ready := func() writes {
		s.awaitReason(site, "Reconciled")
		operator.settle()
		return s.writes().where(func(w write) bool { return len(w.GetOwnerReferences()) > 0 })
	}

	s.step("Create a Site with two users.")
	s.createSample("shop")
	first := ready()
	s.claim(len(first) == 5 && len(first.of("Secret")) == 3, "three Secrets, a ConfigMap and a Deployment were stored, once each")

	s.step("Restart the operator.")
	operator.restart()
	s.claim(len(ready()) == 0, "it applied everything again, and nothing changed")

	s.step("Edit the token, in a Secret that the operator does not write.")
	web := named("apps/v1", "Deployment", "shop", "shop")
	s.patch(named("v1", "Secret", "shop", "shop-token"), `{"stringData":{"token":"another"}}`)
	s.await("a rollout", func() bool { return s.get(web).GetGeneration() > 1 })
	changes := ready()
	s.claim(len(changes) == 1 && len(rolled(changes)) == 1, "the pods rolled once")

	s.step("Remove a user.")
	s.patch(site, `{"spec":{"users":["ann"]}}`)
	changes = ready()
	s.claim(len(changes) == 1 && changes[0].deleted && changes[0].GetName() == "shop-user-bob", "that user's Secret went, and nothing else")
}
