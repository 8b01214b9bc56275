// The engine's terms, as a person would say them.

// What the cases are called: a schema's own word, or else "row"; and without a schema, "vertex".
const noun = () => (service.state?.schema ? (service.state.schema.noun ?? "row") : "vertex");
const nounOf = (type) => (service.state.schema && type !== "row" ? type : noun());

const EXPERTS = {
  vertex: {
    majority: "how common each class is",
    degree: "others with as many links",
    recent: "the latest labels",
    shazoo: "the nearest labels in each forest",
    dprop: "labels spread through the forests",
    vote: "its neighbours' labels",
    class_links: "which classes link to which",
    two_hops: "labels two links away",
    push: "labels spread through the graph",
    feature_counts: "its features, one by one",
    feature_regression: "its features together",
    nearby_features: "its neighbours' features",
    retrained: "the retrained model",
  },
  edge: {
    majority: "how common each sign is",
    ends: "what each end gave and got",
    source: "what the giver gave and got",
    target: "what the receiver gave and got",
    "troll-trust": "a harsh giver or a distrusted receiver",
    reverse: "the sign given back",
    triads: "partners in common",
    path: "the signs along a path between them",
    camps: "whether they are in one camp",
    links: "their links",
    features: "their features",
    retrained: "the retrained model",
  },
};

const BASELINES = {
  sapflow: "sapflow",
  majority: "always the commonest",
  vote: "neighbours' vote",
  shazoo: "nearest labels (Shazoo)",
  "troll-trust": "giver and receiver (troll-trust)",
};

const BASES = {
  known: "its label is known",
  evidence: "from the evidence",
  prior: "no label reaches it, so overall frequencies decide",
  none: "the labels so far cannot give an answer",
};

const TROUBLES = {
  recovering: "The service is recovering its state, which takes a while if that is large. This page opens as soon as it has.",
  "waiting for the broker":
    "The MQTT broker cannot be reached. Events sent there have not arrived, so these figures may be behind, " +
    "and alerts wait to be published. This page still works.",
  "waiting for Kafka":
    "Kafka cannot be used, and the service's log has the cause. These figures may be behind, and replies wait to be sent.",
  "catching up": "This standby is still reading the journal, so these figures are behind the leader's.",
  joining: "This standby is waiting to hear who leads.",
  "taking over": "This standby is becoming the leader.",
  "cannot write the journal":
    "The journal cannot be written, most likely because the disk is full. No event or label is taken until there is room.",
  "cannot write the record": "The record of answers cannot be written, because the disk is full or a program holds its lock. Events wait until it can.",
  "waiting for the Ray cluster": "The head of the Ray cluster does not answer. Unless it does soon, the service will end.",
  "rebuilding a shard": "Some of the forests were lost with their Ray actor. Answers wait until they are built again.",
  "waiting for a shard": "A Ray actor is building its forests, or is out of reach. Answers wait for it.",
  stopping: "The service is stopping.",
};
