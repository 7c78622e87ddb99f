<resources>
  <string name="name">Who to greet</string>
  <string name="greet">Say hello</string>
</resources>
